"""Contact: colliders, the search for pairs, the rules, and their use in a substep or an energy."""
