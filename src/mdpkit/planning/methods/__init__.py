"""Methods propose values and a policy. Nothing relies on them: a fault here costs time, and never truth."""
