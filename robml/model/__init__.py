"""A model: a schema, an encoder, an embedding and a head. It needs no learner."""
