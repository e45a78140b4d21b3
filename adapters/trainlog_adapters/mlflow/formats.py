"""The values of `Run.format` for runs read from MLflow."""

FOLDER, DATABASE, SERVER = "mlflow_filestore", "mlflow_db", "mlflow_server"
