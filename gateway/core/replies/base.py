from gateway.formats.reply import without_cost

__all__ = ["without_cost"]
