"""The best policy within limits, and the frontier between two objectives. Both come from weighted solves."""
