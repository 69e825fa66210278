"""AMD's GPUs: the amdgpu driver, the KFD topology, and ROCm's libraries."""
