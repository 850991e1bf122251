"""Drawing and editing images, by their own routes or as a tool."""
