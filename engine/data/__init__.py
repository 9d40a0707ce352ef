"""From folders to a split dataset of decoded pixels. No torch."""
