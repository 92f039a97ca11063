batch_size: {batch}
output_dir: {trial_dir}
optimizer: {lr: 0.001, weight_decay: 0.01}
