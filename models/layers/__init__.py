"""The layers and losses that models share."""
