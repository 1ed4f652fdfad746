"""The one way into the store: inputs, identity, parsing, the consumer of the inbox, and workers."""
