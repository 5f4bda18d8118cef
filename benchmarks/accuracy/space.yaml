images: imagenet
rewrites: none  # every plan is of the same nodes, so that only precisions differ in drift
