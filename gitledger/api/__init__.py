"""The typed operations: gather facts, submit an event. The command line, the MCP server and the runner call these."""
