"""What an experiment would show. Each way to simulate one is behind the interface in `base`."""
