"""How familiar a task is, told by running the rules that the model knows."""
