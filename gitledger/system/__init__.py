"""What differs between operating systems: processes, file locks and durable files."""
