"""A model: a schema, an encoder, an embedding and a head. A trial and `robml fit` build the same one."""
