"""The kinds of MLflow store behind one interface, `store.Store`. `opening.open_store` picks one by its address."""
