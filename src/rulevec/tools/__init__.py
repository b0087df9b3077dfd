"""What is built on the core. Each tool holds its own logic, files and display."""
