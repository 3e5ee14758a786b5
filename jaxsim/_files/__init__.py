"""What every reader of a file shares, in `io` and beyond."""
