def differentiate(jaxpr, moving):
    return None
