"""The settings of test-time training and the recipes of pre-training, with their presets."""
