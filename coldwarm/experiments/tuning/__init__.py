"""`tune`: search for the settings that make a program start fastest, and save them."""
