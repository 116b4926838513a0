"""What can reach what, whatever the probabilities: strong components, end components and reachability."""
