"""Methods propose values and a policy. A fault here costs time, never truth: the certificate decides."""
