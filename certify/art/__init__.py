"""Image classifiers, and the attacks and defences that apply to them."""
