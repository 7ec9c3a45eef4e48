"""One reader per label format. `certify.data.formats` chooses among them."""
