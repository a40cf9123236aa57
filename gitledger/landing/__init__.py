"""Moving the base: a pure planner, one loop that carries out its steps, and a back end for each way to move it."""
