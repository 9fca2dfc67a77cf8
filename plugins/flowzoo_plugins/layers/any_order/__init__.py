"""The one-layer autoregressive flow for mixed tables, and its parts."""
