"""What a camera sees directly of a cloth, with no lights or materials."""
