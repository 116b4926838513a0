"""What a policy is judged by. Each objective has a file: its class, its reduction, and what its solution adds."""
