"""The process that the Blender add-on starts for each job. job_process.py has the protocol."""
