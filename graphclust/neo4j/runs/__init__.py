"""Write, query, extend and drop stored runs."""
