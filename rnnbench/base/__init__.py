"""What every other package may use. It imports nothing else of rnnbench.

    errors, notes                 messages that users read
    arrays, seeded, accuracy      arrays: their types, seeded values, and the measure of error
    mxnet_api                     MXNet itself and its version; the driver never imports this
    options, values, units, text  what users type and save; only the driver imports these

All but the last line run beside a framework, and so need only Python 3.8 and NumPy.
"""
