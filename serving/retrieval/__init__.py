"""From histories to ranked items: candidates, their features, and the blend that ranks them."""
