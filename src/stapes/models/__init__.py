"""One folder for each family. Networks that several families share lie beside them."""
