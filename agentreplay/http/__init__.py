"""HTTP exchanges as values, shared by everything that captures, stores or reads them."""
