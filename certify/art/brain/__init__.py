"""Brain Programming: a model of the visual cortex whose image operators are evolved."""
