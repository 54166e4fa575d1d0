"""The model library. Its folders come in this order, and each imports only from earlier ones:

    ir -> runtime -> readers, rewrite -> writers -> checks -> convert

It imports only NumPy and frameworks, and keeps to Python 3.8. The RNN and model workloads share
a few of its files, such as `ir.layout` and the table in `writers`, so those must load no framework.
"""
