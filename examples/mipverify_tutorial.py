"""The steps of MIPVerify.jl's tutorials, on the bundled digits so that no download is needed.

Comments show the Julia. For its MNIST figures, load rp.example_network("MNIST.n1") and
rp.load_dataset("mnist", split="test") instead. Julia counts from 1, and Python from 0.
"""

import math

import reluproof as rp

model_file, data_file = rp.demo_files()

# n1 = get_example_network_params("MNIST.n1"); mnist = read_datasets("MNIST")
net, test = rp.load_network(model_file), rp.load_dataset(data_file)

# frac_correct(n1, mnist.test, 1000)
print("accuracy:", rp.frac_correct(net, test, 1000))

# image = get_image(mnist.test.images, 2); image |> n1
image = test.inputs[1]
print("logits:", net(image).round(2))

# d = find_adversarial_example(n1, image, 10, HiGHS.Optimizer, Dict(), norm_order = Inf)
result = rp.find_adversarial_example(net, image, 9, norm_order=math.inf)
print(result)

# objective_value(d[:Model]); d[:WitnessVerified]; d[:PerturbedInputValue] |> n1
assert result.optimal and result.witness_verified
assert net(result.perturbed_input_value).argmax() == 9

# find_adversarial_example(n1, image, 10, HiGHS.Optimizer, Dict(), norm_order = Inf,
#     pp = LInfNormBoundedPerturbationFamily(r), tightening_algorithm = lp)
just_too_small = rp.LInfBall(0.99 * result.objective_value)
bounded = rp.find_adversarial_example(
    net, image, 9, perturbation=just_too_small, strategy="mip", tightening_algorithm="lp"
)
assert bounded.status == "robust"  # d[:SolveStatus] == INFEASIBLE

# find_adversarial_example(n1, image, 6, ..., invert_target_selection = true,
#     pp = BlurringPerturbationFamily((2, 2)))
blur = rp.find_adversarial_example(
    net, image, 5, invert_target_selection=True, perturbation=rp.Blur((2, 2))
)
print("blur:", blur.status, blur.witness_blur_kernel)

# batch_find_untargeted_attack(n1, mnist.test, 1:10, ..., pp = LInfNormBoundedPerturbationFamily(r))
run = rp.evaluate(net, test, perturbation=rp.LInfBall(0.05), samples=range(10), jobs=1)
print("robust accuracy:", run.robust_accuracy)
