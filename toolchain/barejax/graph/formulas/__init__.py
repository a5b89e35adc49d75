"""Small tensors element by element: each element is a constant, an element of another tensor, or a scalar formula."""
