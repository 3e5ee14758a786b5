"""What a cloth is made of: materials, and the elements that they give. One file an element."""
