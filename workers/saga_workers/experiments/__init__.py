"""Experiments that show why each control is there: functions of a cluster and inputs."""
