"""Users' data in the forms that estimators compute with."""
