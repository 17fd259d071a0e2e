"""What every fit produces: a kernel, an expansion and perhaps a posterior."""
