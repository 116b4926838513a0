"""Methods propose values and a policy. The certificate decides, and relies on none but `elimination`'s error bound."""
