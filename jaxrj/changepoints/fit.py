import dataclasses
from jaxrj.run.fit import Fit
class ChangepointFit(Fit):
    def summary(self): return "\n".join([self.describe_count("changes"),*self.describe_parameters(),self.verdict()])
    def plot(self): pass
