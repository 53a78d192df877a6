"""From sources to what people open: notebooks, slides, the book and exports."""
