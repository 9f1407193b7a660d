"""From rows to codes: the frame, the cells and directions, and the bits for each."""
