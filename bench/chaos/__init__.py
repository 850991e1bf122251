"""Mixed turns through two gateways while everything around them fails, and then an audit."""
