"""What the tests stand on: real repositories, real processes and real servers."""
