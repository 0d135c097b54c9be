"""`./dev bench`: Stator beside its peers, and against its targets."""
