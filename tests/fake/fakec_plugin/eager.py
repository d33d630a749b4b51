import fakec


def install():
    fakec.compile = lambda function: function
