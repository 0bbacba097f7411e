"""An HTTP proxy that compacts the requests of any agent on their way to the provider."""
