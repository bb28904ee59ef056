"""The PyBullet viewer. PyBullet is imported only when something is drawn."""
